name: tour
runtime: go
description: A Role, and a release from a Helm repository, in Go
