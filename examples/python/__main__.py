import pulumi
import pulumi_kubernetes as k8s

CHART = "../release/chart"

cluster = k8s.Provider("cluster", enable_server_side_apply=True, kube_client_settings={"timeout": 60})
options = pulumi.ResourceOptions(provider=cluster)

login = k8s.core.v1.Secret("login", string_data={"password": "example-only"}, opts=options)

labels = {"app": "web"}
container = {"name": "web", "image": "nginx:1.27", "env_from": [{"secret_ref": {"name": login.metadata.name}}]}
web = k8s.apps.v1.Deployment(
    "web",
    spec={
        "replicas": pulumi.Config().get_int("replicas", 1),
        "selector": {"match_labels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
    },
    opts=options,
)

settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"level": "info"}}
k8s.yaml.v2.ConfigGroup("settings", objs=[settings], opts=options)
k8s.yaml.ConfigFile("account", file="account.yaml", opts=options)

k8s.helm.v4.Chart("pages", chart=CHART, opts=options)
k8s.helm.v3.Chart("images", k8s.helm.v3.LocalChartOpts(path=CHART), opts=options)
sessions = k8s.helm.v3.Release(
    "sessions",
    name="sessions",
    chart=CHART,
    value_yaml_files=[pulumi.StringAsset("size: large")],
    opts=options,
)

pulumi.export("ready", web.status.ready_replicas)
pulumi.export("release", sessions.status.status)
