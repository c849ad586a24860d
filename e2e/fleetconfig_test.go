package e2e

import (
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"
	"go.yaml.in/yaml/v3"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

func TestCollectorConfigsAreValid(t *testing.T) {
	for _, files := range [][]string{
		{"stock.yaml"},
		{"gateway.yaml"},
		{"gateway.yaml", "gateway-compose.yaml"},
		{"kafka-agent.yaml"},
		{"gateway.yaml", "kafka-gateway.yaml"},
	} {
		t.Run(strings.Join(files, "+"), func(t *testing.T) {
			args := []string{"validate"}
			for _, file := range files {
				args = append(args, "--config", fleetFile(file))
			}
			harness.Run(t, harness.Command(collectorProgram(t), []string{"QUEUE_DIR=" + t.TempDir()}, args...))
		})
	}
}

func TestPrometheusRulesPassTheirUnitTests(t *testing.T) {
	promtool := harness.Tool(t, "promtool")
	harness.Run(t, harness.Command(promtool, nil, "check", "config", fleetFile("prometheus/prometheus.yaml")))
	harness.Run(t, harness.Command(promtool, nil, "test", "rules", fleetFile("prometheus/rules_test.yaml")))

	tests := readFleetFile(t, "prometheus/rules_test.yaml")
	for _, rule := range readRules(t, "alerts.yaml") {
		if !strings.Contains(tests, "alertname: "+rule.Alert+"\n") {
			t.Errorf("alert %s has no unit test", rule.Alert)
		}
	}
}

type prometheusRule struct{ Alert, Record, Expr string }

func readRules(t *testing.T, name string) (rules []prometheusRule) {
	t.Helper()
	var file struct {
		Groups []struct{ Rules []prometheusRule }
	}
	if err := yaml.Unmarshal([]byte(readFleetFile(t, "prometheus/"+name)), &file); err != nil {
		t.Fatal(err)
	}
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	return rules
}

// loadCompose reads compose.yaml as Docker Compose does, which checks it against
// the Compose specification's schema.
func loadCompose(t *testing.T) *types.Project {
	t.Helper()
	project, err := loader.LoadWithContext(t.Context(), types.ConfigDetails{
		WorkingDir:  fleetFile(""),
		ConfigFiles: []types.ConfigFile{{Filename: fleetFile("compose.yaml")}},
		Environment: types.Mapping{},
	})
	if err != nil {
		t.Fatal(err)
	}
	return project
}

func TestComposeMountsWhatExistsAndPublishesOnLoopback(t *testing.T) {
	for name, service := range loadCompose(t).Services {
		for _, volume := range service.Volumes {
			if _, err := os.Stat(volume.Source); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		for _, port := range service.Ports {
			if !net.ParseIP(port.HostIP).IsLoopback() {
				t.Errorf("%s publishes port %s on %q, want loopback", name, port.Published, port.HostIP)
			}
		}
	}
}

// Grafana and Tempo are not run. Their files may hold only the keys of the types
// here, which are spelt as in those programs' references.
func TestGrafanaReachesEachBackend(t *testing.T) {
	type datasources struct {
		APIVersion  int `yaml:"apiVersion"`
		Datasources []struct {
			Name, UID, Type, Access, URL string
			IsDefault                    bool `yaml:"isDefault"`
			JSONData                     struct {
				TimeInterval string `yaml:"timeInterval"`
				Exemplars    []struct {
					Name            string
					DatasourceUID   string `yaml:"datasourceUid"`
					URLDisplayLabel string `yaml:"urlDisplayLabel"`
				} `yaml:"exemplarTraceIdDestinations"`
			} `yaml:"jsonData"`
		}
	}
	type providers struct {
		APIVersion int `yaml:"apiVersion"`
		Providers  []struct {
			Name, Type string
			Options    struct{ Path string }
		}
	}
	type tempo struct {
		Server struct {
			Port int `yaml:"http_listen_port"`
		}
		Distributor struct {
			Receivers struct {
				OTLP struct {
					Protocols struct{ GRPC struct{ Endpoint string } }
				}
			}
			MaxAttributeBytes int `yaml:"max_attribute_bytes"`
		}
		Storage struct {
			Trace struct {
				Backend    string
				WAL, Local struct{ Path string }
			}
		}
	}
	services := loadCompose(t).Services
	ports := map[string]string{
		"prometheus": "9090", "jaeger": "16686",
		"tempo": strconv.Itoa(decodeStrictly[tempo](t, "tempo.yaml").Server.Port),
	}

	sources := decodeStrictly[datasources](t, "grafana/datasources.yaml").Datasources
	typeOf := map[string]string{}
	for _, source := range sources {
		typeOf[source.UID] = source.Type
		address, err := url.Parse(source.URL)
		if err != nil {
			t.Fatal(err)
		}
		if _, ok := services[address.Hostname()]; !ok || address.Port() != ports[source.Type] {
			t.Errorf("data source %s is at %s, where compose.yaml runs no %s", source.Name, source.URL, source.Type)
		}
	}
	var linked []string
	for _, link := range sources[0].JSONData.Exemplars {
		linked = append(linked, link.Name+" to "+typeOf[link.DatasourceUID])
	}
	if got, want := strings.Join(linked, ", "), "trace_id to tempo, trace_id to jaeger"; got != want {
		t.Errorf("exemplars link %s, want %s", got, want)
	}

	folder := decodeStrictly[providers](t, "grafana/dashboards.yaml").Providers[0].Options.Path
	if !slices.ContainsFunc(services["grafana"].Volumes, func(v types.ServiceVolumeConfig) bool { return v.Target == folder+"/otelllm.json" }) {
		t.Errorf("compose.yaml does not mount the dashboard in %s, where Grafana looks", folder)
	}
}

func decodeStrictly[T any](t *testing.T, name string) (value T) {
	t.Helper()
	decoder := yaml.NewDecoder(strings.NewReader(readFleetFile(t, name)))
	decoder.KnownFields(true)
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return value
}
