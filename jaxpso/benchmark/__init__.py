"""The throughput benchmark: how fast this machine trains a swarm."""
