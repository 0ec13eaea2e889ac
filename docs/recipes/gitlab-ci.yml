# A job that extends this uploads the traces that its failed tests left in traces/.
.upload-traces:
  after_script:
    - |
      mkdir -p traces-to-upload
      for trace in traces/*.spool; do
        [ -e "$trace" ] || continue
        if backspool info --check-credentials "$trace" || [ "$BACKSPOOL_ALLOW_CREDENTIALS" = true ]; then
          mv "$trace" traces-to-upload/
        else
          echo "$trace was held back, since it holds a credential or cannot be read"
        fi
      done
  artifacts:
    when: on_failure
    expire_in: 1 week
    paths:
      - traces-to-upload/
