/** The mappings of text, bytes and bits. */
package dev.eachbatch.internal.postgres.types.text;
