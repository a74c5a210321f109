apiVersion: v2
name: cache
description: A memcached Deployment with a configurable size
version: 1.0.0
