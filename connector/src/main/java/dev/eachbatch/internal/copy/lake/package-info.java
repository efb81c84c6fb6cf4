/** The state that a synced table stores, and the choices that a namespace remembers. */
package dev.eachbatch.internal.copy.lake;
