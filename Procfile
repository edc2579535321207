worker: soda-state worker
