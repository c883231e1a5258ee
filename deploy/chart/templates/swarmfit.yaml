{{- $isExtender := eq .Values.mode "extender" }}
{{- $scheme := ternary "HTTPS" "HTTP" $isExtender }}
{{- $port := ternary 8443 8080 $isExtender -}}
{{ include "swarmfit.deployment" (list . "swarmfit") }}
      containers:
        - name: swarmfit
          image: {{ quote .Values.image }}
          args:
            - serve
            - --kubernetes={{ .Values.mode }}
            - --listen=0.0.0.0:{{ $port }}
            - --read-token-file=/etc/swarmfit/token/token
            - --policy-file=/etc/swarmfit/policy/policy.json
            - --team-label={{ .Values.teamLabel }}
            {{- if $isExtender }}
            - --consolidation={{ .Values.consolidation }}
            - --max-moves-per-hour={{ int .Values.maxMovesPerHour }}
            - --peer-address=$(POD_IP):8443
            - --peer-name={{ include "swarmfit.service" . }}
            - --tls-cert=/etc/swarmfit/extender/tls.crt
            - --tls-key=/etc/swarmfit/extender/tls.key
            - --tls-client-ca=/etc/swarmfit/extender/ca.crt
            - --tls-client-writer=swarmfit-scheduler
            - --tls-client-writer={{ include "swarmfit.service" . }}
            - --drain-delay=3
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: serve, containerPort: {{ $port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: serve, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: serve, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
          resources: {{ toJson .Values.resources }}
          securityContext: {{ include "swarmfit.containerSecurity" . }}
          volumeMounts:
            - {name: policy, mountPath: /etc/swarmfit/policy, readOnly: true}
            - {name: token, mountPath: /etc/swarmfit/token, readOnly: true}
            {{- if $isExtender }}
            - {name: tls, mountPath: /etc/swarmfit/extender, readOnly: true}
            {{- end }}
      volumes:
        - {name: policy, configMap: {name: swarmfit-policy}}
        - {name: token, secret: {secretName: swarmfit-token}}
        {{- if $isExtender }}
        - {name: tls, secret: {secretName: swarmfit-extender}}
        {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: swarmfit-policy}
data:
  {{- $policy := .Values.policy | default "{}" }}
  policy.json: {{ kindIs "string" $policy | ternary $policy (toPrettyJson $policy) | toJson }}
---
apiVersion: v1
kind: Service
metadata: {name: swarmfit}
spec:
  selector: {app.kubernetes.io/name: swarmfit}
  ports:
    - {name: {{ lower $scheme }}, port: {{ $port }}, targetPort: {{ $port }}}
{{- if $isExtender }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: swarmfit}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: swarmfit}
{{- end }}
