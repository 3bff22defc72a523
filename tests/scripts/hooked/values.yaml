extras: true
migration: app:1
