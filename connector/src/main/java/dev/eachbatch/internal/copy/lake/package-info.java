/** What a synced table remembers. */
package dev.eachbatch.internal.copy.lake;
