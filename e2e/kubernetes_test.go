package e2e

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/dustin/go-humanize"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestKubernetesVLLM(t *testing.T) {
	var set appsv1.StatefulSet
	var service corev1.Service
	for i, document := range strings.Split(readFleetFile(t, "kubernetes/vllm.yaml"), "\n---\n") {
		if err := yaml.UnmarshalStrict([]byte(document), []any{&set, &service}[i]); err != nil {
			t.Fatal(err)
		}
	}
	pod := set.Spec.Template
	engine := pod.Spec.Containers[0]
	ours := engine.Args[:slices.Index(engine.Args, "--")]
	if addr := flagOf(t, ours, "metrics-addr"); onLoopback(addr) || portOf(addr) != pod.Annotations["prometheus.io/port"] {
		t.Errorf("Prometheus cannot reach %s", addr)
	}
	served := engine.Args[slices.Index(engine.Args, "--port")+1]
	if port := engine.Ports[0]; port.Name != service.Spec.Ports[0].TargetPort.StrVal || strconv.Itoa(int(port.ContainerPort)) != served {
		t.Errorf("the Service misses port %s", served)
	}
	if !maps.Equal(pod.Labels, service.Spec.Selector) || !maps.Equal(pod.Labels, set.Spec.Selector.MatchLabels) {
		t.Errorf("a selector misses the pod's labels, %v", pod.Labels)
	}
	claim, mount := set.Spec.VolumeClaimTemplates[0], engine.VolumeMounts[0]
	if mount.Name != claim.Name || !slices.Contains(engine.Env, corev1.EnvVar{Name: "XDG_STATE_HOME", Value: mount.MountPath}) {
		t.Error("the history is not on the volume")
	}
	size, err := humanize.ParseBytes(flagOf(t, ours, "history-size"))
	if err != nil || int64(size) > claim.Spec.Resources.Requests.Storage().Value() {
		t.Errorf("%d bytes of history do not fit the volume (%v)", size, err)
	}
}
