package main

// delay leaves out what a request would have taken alone.
const delay = `cause!="own"`

func causes() row {
	return row{"Why requests are slow", []panel{
		{
			title: "Delay by cause", unit: "s", style: stacked,
			description: "What the mean request lost, beyond the time that it would have taken alone. It is counted when the request ends.",
			queries:     []query{perRequest("cause", "otelllm_request_cause_seconds_total", delay)},
		},
		{
			title: "Delay of the first token by cause", unit: "s", style: stacked,
			description: "The same, up to the first output.",
			queries:     []query{perRequest("cause", "otelllm_first_token_cause_seconds_total", delay)},
		},
		{
			title: "Delay by reason", unit: "s", style: stacked,
			description: "What lay behind the mean request's delay, where that is known, such as the garbage collector.",
			queries:     []query{perRequest("reason", "otelllm_request_cause_seconds_total", `reason!=""`)},
		},
		{
			title: "Time in steps", unit: "percentunit",
			description: "The share of the time in which an engine was running a step. Only for engines that report steps.",
			queries: []query{
				{legend: "busiest engine", expr: "max(" + busyByEngine + ")"},
				{legend: "mean", expr: "avg(" + busyByEngine + ")"},
			},
		},
	}}
}

// An engine whose spans go to several gateways has a series from each.
var busyByEngine = rateBy("instance, model_name, engine", "otelllm_busy_seconds_total")

func tenants() row {
	return row{"Tenants", []panel{
		{
			title: "Delay caused by tenant", unit: "s", style: stacked,
			description: "Seconds that requests lost each second, by the tenant that had the largest hand in it. Needs tenants.",
			queries:     []query{each("tenant", "otelllm_tenant_delay_caused_seconds_total")},
		},
		{
			title: "Delay suffered by tenant", unit: "s",
			description: "What each tenant's mean request lost. Needs tenants.",
			queries: []query{{
				legend: "{{tenant}}",
				expr:   rateBy("tenant", "otelllm_tenant_delay_suffered_seconds_total") + " / " + rateBy("tenant", "otelllm_tenant_requests_total"),
			}},
		},
		{
			title: "Engine time by tenant", unit: "short", style: stacked,
			description: "How many engines each tenant keeps busy, by its requests' share of their steps. Needs tenants.",
			queries:     []query{each("tenant", "otelllm_tenant_engine_seconds_total")},
		},
	}}
}
