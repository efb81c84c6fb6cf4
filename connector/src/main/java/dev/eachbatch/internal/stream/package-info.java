/** Decides how far a stream may read, and notices rows that fall behind its checkpoint. */
package dev.eachbatch.internal.stream;
