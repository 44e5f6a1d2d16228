"""Prints the first COUNT values of a topic, read by Confluent's deserializer: BROKERS TOPIC REGISTRY COUNT"""
import json
import sys

from confluent_kafka import Consumer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

brokers, topic, url, count = sys.argv[1:]
deserialize = AvroDeserializer(SchemaRegistryClient({"url": url}), conf={"subject.name.strategy.type": "TOPIC"})
consumer = Consumer({"bootstrap.servers": brokers, "group.id": f"{topic}-reader", "auto.offset.reset": "earliest"})
consumer.subscribe([topic])
for message in consumer.consume(int(count), 30):
    print(json.dumps(deserialize(message.value(), SerializationContext(topic, MessageField.VALUE))))
consumer.close()
