package dev.eachbatch;

/**
 * How far an export, a sync or a verification has come.
 *
 * @param rows the number read from the database so far
 * @param share an estimate of the work that is done, from 0 to 1
 */
public record Progress(long rows, double share) {}
