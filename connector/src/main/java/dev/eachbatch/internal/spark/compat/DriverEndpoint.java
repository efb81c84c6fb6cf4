package dev.eachbatch.internal.spark.compat;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.postgres.connection.Timer;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.function.UnaryOperator;
import org.apache.spark.SparkEnv;
import org.apache.spark.rpc.RpcCallContext;
import org.apache.spark.rpc.RpcEndpoint;
import org.apache.spark.rpc.RpcEnv;
import org.apache.spark.util.RpcUtils;
import scala.PartialFunction;
import scala.reflect.ClassTag;
import scala.runtime.BoxedUnit;

/**
 * Answers tasks on the driver, over Spark's own RPC. The RPC layer may not see our classes, so
 * requests and answers are lists of JDK values.
 */
public final class DriverEndpoint implements RpcEndpoint {
  private static final Map<SparkEnv, Set<String>> STARTED = new WeakHashMap<>();

  private final RpcEnv env = SparkEnv.get().rpcEnv();
  private final UnaryOperator<List<?>> answers;

  /** The function may block. If it throws an EachBatchException, the asking task throws that. */
  public DriverEndpoint(UnaryOperator<List<?>> answers) {
    this.answers = answers;
  }

  /** Starts answering under this name, until {@link #stop}. */
  public void start(String name) {
    env.setupEndpoint(name, this);
  }

  /** Starts an endpoint that lasts as long as Spark runs, unless this name already has one. */
  public static void startOnce(String name, UnaryOperator<List<?>> answers) {
    synchronized (STARTED) {
      if (STARTED.computeIfAbsent(SparkEnv.get(), env -> new HashSet<>()).add(name)) {
        new DriverEndpoint(answers).start(name);
      }
    }
  }

  public static boolean sparkRuns() {
    return SparkEnv.get() != null;
  }

  /** Sends a request from a task to the driver, and waits for the answer. */
  public static List<?> ask(String name, List<?> request) {
    SparkEnv spark = SparkEnv.get();
    Object answer =
        RpcUtils.makeDriverRef(name, spark.conf(), spark.rpcEnv())
            .askSync(request, ClassTag.Object());
    if (answer instanceof Object[] error) {
      throw Errors.unpack(List.of(error));
    }
    return (List<?>) answer;
  }

  @Override
  public RpcEnv rpcEnv() {
    return env;
  }

  @Override
  public PartialFunction<Object, BoxedUnit> receiveAndReply(RpcCallContext call) {
    return scala.Function.unlift(
        request -> {
          Timer.now(() -> reply(call, (List<?>) request));
          return scala.Option.apply(BoxedUnit.UNIT);
        });
  }

  private void reply(RpcCallContext call, List<?> request) {
    try {
      call.reply(answers.apply(request));
    } catch (EachBatchException e) {
      call.reply(Errors.pack(e).toArray());
    } catch (RuntimeException | Error e) {
      call.sendFailure(e);
    }
  }
}
