/** The results of the public API as JSON, for the command and for Python. */
package dev.eachbatch.internal.json;
