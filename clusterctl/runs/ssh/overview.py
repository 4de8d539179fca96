from clusterctl.runs.report.overview import NodeNow as NodeNow
