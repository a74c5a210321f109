// Serves Pulumi's own Kubernetes provider, which tests and benchmarks compare Evenkeel with.
// Its published command lacks generated files, so this one reads the schema from beside itself.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"
)

func main() {
	self, err := os.Executable()
	if err != nil {
		log.Fatal(err)
	}
	schema, err := os.ReadFile(filepath.Join(filepath.Dir(self), "schema.json"))
	if err != nil {
		log.Fatal(err)
	}
	provider.Serve("kubernetes", "4.34.2", schema, nil)
}
