package dev.eachbatch;

/**
 * The result of one run of a {@link Count}.
 *
 * @param count the rows counted by this run and by the runs that it resumed
 * @param done whether all rows have been counted
 * @param token text to store and pass to {@link Count#resumeFrom}; it contains one row's key
 */
public record CountResult(long count, boolean done, String token) {}
