{{/*
Helm holds only the root chart to its `kubeVersion`, so this does the same for a dependency.

With no cluster to ask, Helm makes a version up and knows groups but no kinds. So the version counts
only beside a built-in kind, as a cluster and Argo CD give them. 1.20.0 never counts: it is what
some builds of Helm make up, and `--api-versions` may have named the kind.
*/}}
{{- define "bookend.internal.refuseOldCluster" -}}
  {{- $oldest := 30 -}}
  {{- $capabilities := .root.Capabilities -}}
  {{- $version := $capabilities.KubeVersion.Version -}}
  {{- /* What a vendor appends, as in v1.30.3-eks-abc, is not always a semantic version. */ -}}
  {{- $minor := regexFind "^v?1[.][0-9]+" $version | regexFind "[0-9]+$" -}}
  {{- $isReal := and ($capabilities.APIVersions.Has "v1/ConfigMap") (ne $version "v1.20.0") -}}
  {{- if and $isReal $minor (lt (atoi $minor) $oldest) (ne (toString .values.checkKubeVersion) "false") -}}
    {{- fail (printf "bookend needs Kubernetes 1.%d or later, and this cluster is %s. Set %senabled=false to do without bookend, or %scheckKubeVersion=false to run it there untested" $oldest $version .prefix .prefix) -}}
  {{- end -}}
{{- end -}}
