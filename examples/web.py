"""The shop as a web service."""

import shop
from fastapi import FastAPI

app = FastAPI()


@app.get("/ask")
def ask(question: str):
    return shop.answer(question)
