"""A small RAG service to evaluate: `python service.py [PORT]`, then POST {"question": ...} to /ask.

It ranks help articles with BM25, and answers with the best article's best sentence. If APP_TOKEN
is set, it demands that as a bearer token.
"""

import json
import math
import os
import re
import sys
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ARTICLES = {
    "returns": "You can return an unused bicycle within 30 days. A return label costs 12 euros.",
    "delivery": "Delivery takes 3 working days. Orders over 80 euros ship free.",
    "warranty": "The warranty on a frame lasts 10 years. Batteries are covered for 2 years.",
    "battery": "A full battery charge takes 4 hours. One charge gives a range of 90 km.",
    "service": "The first inspection is due after 500 km. Our workshop opens on Saturday at 9:00.",
    "payment": "We accept cards and bank transfer. Instalments can be spread over 24 months.",
}


def words(text):
    return [word.removesuffix("s") for word in re.findall(r"\w+", text.lower())]


INDEX = {name: Counter(words(text)) for name, text in ARTICLES.items()}
MEAN_LENGTH = sum(each.total() for each in INDEX.values()) / len(INDEX)


def bm25(question, counts):
    score = 0.0
    for word in set(words(question)):
        holding = sum(word in each for each in INDEX.values())
        rarity = math.log(1 + (len(INDEX) - holding + 0.5) / (holding + 0.5))
        damping = 1.2 * (0.25 + 0.75 * counts.total() / MEAN_LENGTH)
        score += rarity * counts[word] * 2.2 / (counts[word] + damping)
    return score


def answer(question):
    ranked = sorted(INDEX, key=lambda name: -bm25(question, INDEX[name]))[:3]
    sentences = re.split(r"(?<=\.) ", ARTICLES[ranked[0]])
    best = max(sentences, key=lambda each: bm25(question, Counter(words(each))))
    sources = [{"id": name, "text": ARTICLES[name]} for name in ranked]
    return {"answer": {"text": best}, "sources": sources}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        token = os.environ.get("APP_TOKEN")
        if token and self.headers["Authorization"] != f"Bearer {token}":
            status, reply = 401, {"error": "wrong token"}
        elif self.path != "/ask" or "question" not in asked:
            status, reply = 400, {"error": 'POST {"question": ...} to /ask'}
        else:
            status, reply = 200, answer(asked["question"])
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    server = Server(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8400), Handler)
    print(f"http://127.0.0.1:{server.server_port}/ask", flush=True)
    server.serve_forever()
