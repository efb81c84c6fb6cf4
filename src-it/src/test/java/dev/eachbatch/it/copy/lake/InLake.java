package dev.eachbatch.it.copy.lake;

import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.eachbatch.it.fixture.InSchema;
import org.junit.jupiter.api.BeforeAll;

/** The base of the tests that need Iceberg and Delta, which run with -Pspark-4.0 and -Poldest. */
abstract class InLake extends InSchema {
  @BeforeAll
  static void requireFormats() {
    assumeTrue(Lake.available(), "needs Iceberg and Delta: -Pspark-4.0 or -Poldest");
  }
}
