package dev.eachbatch.internal.spark.write;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.spark.SparkEnv;
import org.apache.spark.rpc.RpcCallContext;
import org.apache.spark.rpc.RpcEndpoint;
import org.apache.spark.rpc.RpcEnv;
import org.apache.spark.util.RpcUtils;
import scala.PartialFunction;
import scala.reflect.ClassTag;
import scala.runtime.BoxedUnit;

/**
 * On the driver, what the attempts at each partition of one write have left. Spark tells a retry
 * nothing of them, and an executor that is lost takes its own memory along.
 */
final class Attempts implements RpcEndpoint {
  /**
   * What they have left.
   *
   * @param rows the most that may have been written
   * @param error what stopped the one that wrote them; or empty
   */
  record Trace(long rows, String error) {
    static final Trace NONE = new Trace(0, "");
    static final Trace UNKNOWN = new Trace(Long.MAX_VALUE, "");
  }

  private final RpcEnv env = SparkEnv.get().rpcEnv();
  private final String name = "eachbatch-write-" + UUID.randomUUID();
  private final Map<Object, List<?>> messages = new HashMap<>();

  /** Answers tasks, until {@link #stop}, under the name that it returns. */
  String start() {
    env.setupEndpoint(name, this);
    return name;
  }

  /** In a task: records a partition's trace, and returns the one before. */
  static Trace swap(String name, int partition, Trace trace) {
    SparkEnv env = SparkEnv.get();
    // Spark's RPC may not see our classes, so a message has only the JDK's.
    List<?> before =
        RpcUtils.makeDriverRef(name, env.conf(), env.rpcEnv())
            .askSync(
                List.of(partition, trace.rows(), trace.error()),
                ClassTag.<List<?>>apply(List.class));
    return before.isEmpty() ? Trace.NONE : new Trace((Long) before.get(1), (String) before.get(2));
  }

  @Override
  public RpcEnv rpcEnv() {
    return env;
  }

  @Override
  public PartialFunction<Object, BoxedUnit> receiveAndReply(RpcCallContext call) {
    return scala.Function.unlift(
        message -> {
          call.reply(exchange((List<?>) message));
          return scala.Option.apply(BoxedUnit.UNIT);
        });
  }

  private synchronized List<?> exchange(List<?> message) {
    List<?> before = messages.put(message.get(0), message);
    return before == null ? List.of() : before;
  }
}
