web: hookgate serve --host 0.0.0.0 --port $PORT
worker: hookgate worker
console: hookgate console
