package caelusprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/caelus/caelus"
)

// These series exist only for a member of package caelusetcd. Dashboards and alerts rely on their names.
var (
	totalConns = serverDesc("budget_connections", "The setting total_conns, which bounds all members together.")
	share      = serverDesc("budget_share_connections", "This member's share of total_conns.")

	version         = memberDesc("config_version", "The version of the configuration in use.")
	rejectedVersion = memberDesc("rejected_config_version", "A newer version that could not be applied, or else 0.")
	linkUp          = memberDesc("link_up", "1 while etcd answers, and otherwise 0.")
	linkChange      = memberDesc("link_change_time_seconds", "When the link to etcd last came up or went down, in Unix time.")

	memberDescs = []*prometheus.Desc{totalConns, share, version, rejectedVersion, linkUp, linkChange}
)

func memberDesc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("caelus_member_"+name, help, nil, nil)
}

func collectMember(out chan<- prometheus.Metric, m caelus.MemberStats) {
	send := func(desc *prometheus.Desc, value float64) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value)
	}
	send(version, float64(m.Version))
	send(rejectedVersion, float64(m.RejectedVersion))
	var linked float64
	if m.Linked {
		linked = 1
	}
	send(linkUp, linked)
	if !m.LinkChangedAt.IsZero() {
		send(linkChange, unixSeconds(m.LinkChangedAt))
	}
}
