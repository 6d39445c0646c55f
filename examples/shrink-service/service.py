"""An embedding service: sentence-transformers behind FastAPI."""

import os

from fastapi import FastAPI
from sentence_transformers import SentenceTransformer, util

app = FastAPI()
model = SentenceTransformer(os.environ.get("MODEL", "sentence-transformers/all-MiniLM-L6-v2"))


@app.get("/embed")
def embed(text: str) -> list[float]:
    return model.encode(text).tolist()


@app.get("/search")
def search(query: str, texts: str) -> list[dict[str, float]]:
    """The best of some texts, which are separated by commas."""
    vectors = model.encode([query, *texts.split(",")], convert_to_tensor=True)
    return util.semantic_search(vectors[:1], vectors[1:], top_k=2)[0]
