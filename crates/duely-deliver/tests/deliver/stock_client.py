"""Sends a delayed message through the relay with pika, and checks what arrives."""

import sys
import time
from datetime import UTC, datetime
from decimal import Decimal

import pika

url, source, queue = sys.argv[1:]
channel = pika.BlockingConnection(pika.URLParameters(url)).channel()
channel.confirm_delivery()
sent = pika.BasicProperties(
    content_type="application/json",
    content_encoding="gzip",
    delivery_mode=2,
    priority=3,
    correlation_id="订单-7",
    reply_to="replies",
    expiration="600000",
    message_id="m-1",
    timestamp=1_700_000_000,
    type="order.timeout",
    user_id="guest",
    app_id="shop",
    headers={
        "x-delay": 700,
        "__TypeId__": "com.example.Order",
        "long": 2**40,
        "flag": True,
        "nothing": None,
        "bytes": b"\x00\xff",
        "price": Decimal("12.34"),
        "when": datetime(2027, 1, 2, tzinfo=UTC),
        "nested": {"list": [1, "two", {"three": -3}]},
    },
)
began = time.time()
channel.basic_publish(source, "order.created", b"\x1f\x8b\xff", sent, mandatory=True)
method, got, body = next(channel.consume(queue, auto_ack=True, inactivity_timeout=120))
assert method is not None
assert time.time() - began >= 0.7
assert (method.routing_key, body) == ("order.created", b"\x1f\x8b\xff")
assert vars(got) == vars(sent), vars(got)
print("arrived whole")
