/** Random whole queries, the tables that they read, and the two ways to run them. */
package dev.eachbatch.it.queries;
