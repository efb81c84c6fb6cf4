/** Each option, declared once, and the reading of its text. */
package dev.eachbatch.internal.options;
