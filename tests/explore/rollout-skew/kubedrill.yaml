workers: 3
tolerate: zone
audit:
  quorum: [web]
