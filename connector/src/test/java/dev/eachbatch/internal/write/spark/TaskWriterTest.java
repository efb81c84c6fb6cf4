package dev.eachbatch.internal.write.spark;

import static org.assertj.core.api.Assertions.assertThat;

import org.apache.spark.SparkConf;
import org.apache.spark.serializer.KryoSerializer;
import org.apache.spark.serializer.SerializerInstance;
import org.junit.jupiter.api.Test;
import scala.reflect.ClassTag;

class TaskWriterTest {
  @Test
  void aTasksResultReachesTheDriverOfAJobThatUsesKryo() {
    SerializerInstance kryo = new KryoSerializer(new SparkConf(false)).newInstance();
    ClassTag<Object> any = ClassTag.apply(Object.class);
    Object sent = new TaskWriter.RowCounts(1, 2, 3, 4);

    assertThat(kryo.deserialize(kryo.serialize(sent, any), any))
        .usingRecursiveComparison()
        .isEqualTo(sent);
  }
}
