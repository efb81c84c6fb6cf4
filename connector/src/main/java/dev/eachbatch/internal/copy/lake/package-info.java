/** The state that a synced table stores, and the SQL that finds its deleted keys. */
package dev.eachbatch.internal.copy.lake;
