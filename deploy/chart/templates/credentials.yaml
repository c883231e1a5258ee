{{- /* Each Secret is made once, and then kept through upgrades. */}}
{{- $kept := dict }}
{{- range list "token" "extender" "scheduler" }}
{{- $_ := set $kept . (lookup "v1" "Secret" $.Release.Namespace (print "swarmfit-" .)).data }}
{{- end }}
apiVersion: v1
kind: Secret
metadata: {name: swarmfit-token}
data: {{ $kept.token | default (dict "token" (randAlphaNum 32 | b64enc)) | toJson }}
{{- if eq .Values.mode "extender" }}
{{- /* The authority's key is thrown away, so nobody can sign a third certificate. */}}
{{- if not (and $kept.extender $kept.scheduler) }}
{{- $authority := genCA "swarmfit" 3650 }}
{{- range $role, $name := dict "extender" (include "swarmfit.service" .) "scheduler" "swarmfit-scheduler" }}
{{- $own := genSignedCert $role nil (list $name) 3650 $authority }}
{{- $files := dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) }}
{{- $_ := set $kept $role $files }}
{{- end }}
{{- end }}
{{- range list "extender" "scheduler" }}
---
apiVersion: v1
kind: Secret
metadata: {name: swarmfit-{{ . }}}
data: {{ get $kept . | toJson }}
{{- end }}
{{- end }}
