package dev.eachbatch.internal.spark.snapshot;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.postgres.Timer;
import java.util.Optional;
import java.util.function.Function;
import org.apache.spark.SparkEnv;
import org.apache.spark.rpc.RpcCallContext;
import org.apache.spark.rpc.RpcEndpoint;
import org.apache.spark.rpc.RpcEnv;
import org.apache.spark.util.RpcUtils;
import scala.PartialFunction;
import scala.reflect.ClassTag$;
import scala.runtime.AbstractPartialFunction;
import scala.runtime.BoxedUnit;

/** Carries a task's question to the driver and the answer back, over Spark's own RPC. */
final class SnapshotEndpoint implements RpcEndpoint {
  private static final String ERROR = "!";

  private final RpcEnv env = SparkEnv.get().rpcEnv();
  private final Function<Question, Optional<String>> answers;

  private SnapshotEndpoint(Function<Question, Optional<String>> answers) {
    this.answers = answers;
  }

  /** On the driver. The function may block. */
  static void open(String tag, Function<Question, Optional<String>> answers) {
    SnapshotEndpoint endpoint = new SnapshotEndpoint(answers);
    endpoint.env.setupEndpoint(name(tag), endpoint);
  }

  /** In a task. */
  static Optional<String> ask(String tag, Question question) {
    SparkEnv spark = SparkEnv.get();
    String answer =
        RpcUtils.makeDriverRef(name(tag), spark.conf(), spark.rpcEnv())
            .askSync(question.message(), ClassTag$.MODULE$.<String>apply(String.class));
    if (answer.startsWith(ERROR)) {
      throw new EachBatchException(answer.substring(ERROR.length()));
    }
    return Optional.of(answer).filter(id -> !id.isEmpty());
  }

  @Override
  public RpcEnv rpcEnv() {
    return env;
  }

  @Override
  public PartialFunction<Object, BoxedUnit> receiveAndReply(RpcCallContext call) {
    return new AbstractPartialFunction<>() {
      @Override
      public boolean isDefinedAt(Object message) {
        return message instanceof int[];
      }

      @Override
      public BoxedUnit apply(Object message) {
        Timer.now(() -> reply(call, Question.of((int[]) message)));
        return BoxedUnit.UNIT;
      }
    };
  }

  private void reply(RpcCallContext call, Question question) {
    try {
      call.reply(answers.apply(question).orElse(""));
    } catch (EachBatchException e) {
      call.reply(ERROR + e.getMessage());
    } catch (RuntimeException e) {
      call.sendFailure(e);
    }
  }

  private static String name(String tag) {
    return "eachbatch-snapshots-" + tag;
  }
}
