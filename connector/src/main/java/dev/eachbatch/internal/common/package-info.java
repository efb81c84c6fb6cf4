/** What every package may use: errors, JSON, the clock, and names in any letter case. */
package dev.eachbatch.internal.common;
