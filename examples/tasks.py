"""The shop as a Celery task. The broker's address comes from CELERY_BROKER_URL."""

import shop
from celery import Celery

app = Celery()


@app.task
def ask(question):
    return shop.answer(question)
