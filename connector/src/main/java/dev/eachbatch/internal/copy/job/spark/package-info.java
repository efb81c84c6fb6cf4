/** The one job behind export and sync: its snapshot, its plan and its scheduler. */
package dev.eachbatch.internal.copy.job.spark;
