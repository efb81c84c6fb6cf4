/** Gives each Spark action one snapshot, whichever stages and jobs it takes. */
package dev.eachbatch.internal.snapshot.spark;
