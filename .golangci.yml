version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - forbidigo
    - misspell
    - rowserrcheck
    - unconvert
  settings:
    depguard:
      rules:
        one-door:
          deny:
            - pkg: os/exec
              desc: only engines start a process; send code through sandbox.Runner
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(os\.StartProcess|(syscall|unix)\.(Exec|ForkExec|StartProcess|CreateProcess))$
          msg: only engines start a process; send code through sandbox.Runner
  exclusions:
    presets:
      - std-error-handling
    rules:
      # Engines are the door. The rest is never linked into the product.
      - path: (^internal/engine/|^internal/testenv/|^bench/|^packaging/|_test\.go$)
        linters: [depguard, forbidigo]

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
