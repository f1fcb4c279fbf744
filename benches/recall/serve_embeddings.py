#!/usr/bin/env python3
"""Serves all-MiniLM-L6-v2 on loopback in the shape of OpenAI's embeddings API, for the recall benchmark.

Usage: benches/recall/serve_embeddings.py PORT

Needs `pip install onnxruntime 'tokenizers<1' huggingface_hub`, and downloads the model (90 MB) once.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from huggingface_hub import hf_hub_download  # type: ignore
from onnxruntime import InferenceSession  # type: ignore
from tokenizers import Tokenizer  # type: ignore

MODEL = "Xenova/all-MiniLM-L6-v2"
TOKENIZER = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
TOKENIZER.no_padding()
SESSION = InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))


def embed(text: str) -> list[float]:
    tokens = TOKENIZER.encode(text)
    inputs = {"input_ids": [tokens.ids], "attention_mask": [tokens.attention_mask], "token_type_ids": [tokens.type_ids]}
    return [float(part) for part in SESSION.run(None, inputs)[0][0].mean(axis=0)]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        data = [{"index": index, "embedding": embed(text)} for index, text in enumerate(texts)]
        body = json.dumps({"data": data}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
