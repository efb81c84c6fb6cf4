/** Decides how large a batch is, and how long to wait before it. */
package dev.eachbatch.internal.throttle;
