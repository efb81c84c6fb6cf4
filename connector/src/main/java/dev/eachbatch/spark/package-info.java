/** The two classes that Spark loads by name: the data source and the catalog. */
package dev.eachbatch.spark;
