// Generates an SDK from a package schema with the engine's own generators, which `pulumi package gen-sdk`
// reaches only through a language host.
//
//	generate-sdk nodejs|python SCHEMA BASE_SCHEMA FOLDER
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"path/filepath"

	"github.com/blang/semver"
	"github.com/pulumi/pulumi/pkg/v3/codegen/nodejs"
	"github.com/pulumi/pulumi/pkg/v3/codegen/python"
	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"
)

// base answers every reference to another package.
type base struct{ pkg *schema.Package }

func (b base) LoadPackage(string, *semver.Version) (*schema.Package, error) { return b.pkg, nil }

func (b base) LoadPackageV2(context.Context, *schema.PackageDescriptor) (*schema.Package, error) {
	return b.pkg, nil
}

func (b base) LoadPackageReference(string, *semver.Version) (schema.PackageReference, error) {
	return b.pkg.Reference(), nil
}

func (b base) LoadPackageReferenceV2(context.Context, *schema.PackageDescriptor) (schema.PackageReference, error) {
	return b.pkg.Reference(), nil
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func bind(path string, loader base) *schema.Package {
	text, err := os.ReadFile(path)
	check(err)
	var spec schema.PackageSpec
	check(json.Unmarshal(text, &spec))
	pkg, diagnostics, err := schema.BindSpec(spec, loader, schema.ValidationOptions{})
	check(err)
	if diagnostics.HasErrors() {
		log.Fatal(diagnostics.Errs())
	}
	return pkg
}

func generate(language string, pkg *schema.Package, loader base) (map[string][]byte, error) {
	if language == "python" {
		return python.GeneratePackage("generate-sdk", pkg, nil, loader)
	}
	return nodejs.GeneratePackage("generate-sdk", pkg, nil, nil, true, loader)
}

func main() {
	loader := base{bind(os.Args[3], base{})}
	files, err := generate(os.Args[1], bind(os.Args[2], loader), loader)
	check(err)
	for name, content := range files {
		path := filepath.Join(os.Args[4], name)
		check(os.MkdirAll(filepath.Dir(path), 0o755))
		check(os.WriteFile(path, content, 0o644))
	}
}
