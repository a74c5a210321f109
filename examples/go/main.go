// Before the first run: helm repo add shop URL, for a repository that holds a chart named cache.
package main

import (
	helmv3 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/helm/v3"
	rbacv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/rbac/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/config"
)

func main() {
	pulumi.Run(func(ctx *pulumi.Context) error {
		reader, err := rbacv1.NewRole(ctx, "reader", &rbacv1.RoleArgs{
			Rules: rbacv1.PolicyRuleArray{rbacv1.PolicyRuleArgs{
				ApiGroups: pulumi.ToStringArray([]string{""}),
				Resources: pulumi.ToStringArray([]string{"configmaps"}),
				Verbs:     pulumi.ToStringArray([]string{"get", "list"}),
			}},
		})
		if err != nil {
			return err
		}

		size := config.Get(ctx, "size")
		if size == "" {
			size = "small"
		}
		sessions, err := helmv3.NewRelease(ctx, "sessions", &helmv3.ReleaseArgs{
			Name:   pulumi.String("sessions"),
			Chart:  pulumi.String("shop/cache"),
			Values: pulumi.Map{"size": pulumi.String(size)},
		})
		if err != nil {
			return err
		}

		ctx.Export("role", reader.Metadata.Name())
		ctx.Export("revision", sessions.Status.Revision())
		return nil
	})
}
