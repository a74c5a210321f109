apiVersion: v2
name: bench
description: A chart of ordinary components, four objects each
version: 1.0.0
