"""The shop as an AWS Lambda function."""

import shop

import cachemeter

recorder = cachemeter.instrument()


def handler(event, context):
    try:
        return shop.answer(event["question"])
    finally:
        recorder.force_flush(timeout_millis=2000)
