worker: python workers/worker.py
