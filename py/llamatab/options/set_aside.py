"""llama.cpp's flags that have no meaning here, by reason. A colon marks each argument."""

SET_ASIDE = {
    "It sets up an HTTP server, and a tab runs none.": """
        --host: --port: --reuse-port --path: --api-prefix: --api-key: --api-key-file:
        --ssl-key-file: --ssl-cert-file: -to: --timeout: --threads-http: --metrics --props --slots
        --no-slots --media-path: -a: --alias: --tags: --sleep-idle-seconds: --models-dir:
        --models-preset: --models-max: --models-autoload --no-models-autoload
        --models-memory-margin: --cors-origins: --cors-methods: --cors-headers: --cors-credentials
        --no-cors-credentials --sse-ping-interval: --connect --connect-code: --server-base:
        --media-allow-private-urls""",
    "It belongs to llama.cpp's own web or terminal interface.": """
        --webui --no-webui --ui --no-ui --webui-config: --ui-config: --webui-config-file:
        --ui-config-file: --webui-mcp-proxy --no-webui-mcp-proxy --ui-mcp-proxy --no-ui-mcp-proxy
        --tools: -p: --prompt: -i --interactive -if --interactive-first -cnv --conversation -no-cnv
        --no-conversation -st --single-turn -mli --multiline-input -co? --color? --simple-io
        --display-prompt --no-display-prompt --in-prefix: --in-suffix: -sp --special -e --escape
        --no-escape --tools-runtime: --mcp-servers-config: --mcp-servers-json: -ag --agent -no-ag
        --no-agent --ui-mcp-proxy-allow-private-urls --allow-unauthenticated-tools --in-prefix-bos
        -o: --output: --output-file: --embd-output-format: --embd-separator: --cls-separator:""",
    "It prints or logs, and a tab has no terminal.": """
        -h --help --usage --version --license -cl --cache-list --completion-bash --list-devices
        --perf --no-perf --log-disable --log-file: --log-colors? -v --verbose --log-verbose -lv:
        --verbosity: --log-verbosity: --log-prefix --no-log-prefix --log-timestamps
        --no-log-timestamps --verbose-prompt --log-jsonl --no-log-jsonl --log-prompts-dir:
        --show-timings --no-show-timings -ptc: --print-token-count:""",
    "llamatab shares the context among requests itself.": """
        -np: --parallel: -cb --cont-batching -nocb --no-cont-batching -kvu --kv-unified -no-kvu
        --no-kv-unified --cache-idle-slots --no-cache-idle-slots -sps: --slot-prompt-similarity:
        --kv-unified-per-slot:""",
    "The browser places and schedules threads, and the engine has one pool of them.": """
        -tb: --threads-batch: -C: --cpu-mask: -Cr: --cpu-range: --cpu-strict: --prio: --poll: -Cb:
        --cpu-mask-batch: -Crb: --cpu-range-batch: --cpu-strict-batch: --prio-batch: --poll-batch:
        --numa: --spec-draft-threads: -td: --threads-draft: --spec-draft-threads-batch: -tbd:
        --threads-batch-draft: --spec-draft-cpu-mask: -Cd: --cpu-mask-draft:
        --spec-draft-cpu-range: -Crd: --cpu-range-draft: --spec-draft-cpu-strict:
        --cpu-strict-draft: --spec-draft-prio: --prio-draft: --spec-draft-poll: --poll-draft:
        --spec-draft-cpu-mask-batch: -Cbd: --cpu-mask-batch-draft: --spec-draft-cpu-strict-batch:
        --cpu-strict-batch-draft: --spec-draft-prio-batch: --prio-batch-draft:
        --spec-draft-poll-batch: --poll-batch-draft: --spec-draft-cpu-range-batch: -Crbd:
        --cpu-range-batch-draft:""",
    "The browser manages memory and files.": """
        --mlock --mmap --no-mmap -lm: --load-mode: -dio --direct-io -ndio --no-direct-io --no-host
        --repack -nr --no-repack -dt: --defrag-thold: -cram: --cache-ram: --slot-save-path:
        --offline -lzm: --lazy-mode: --prompt-cache: --prompt-cache-all --prompt-cache-ro""",
    "WebGPU offers one device, and takes whole layers: see n_gpu_layers.": """
        -sm: --split-mode: -ts: --tensor-split: -mg: --main-gpu: --rpc: -ot: --override-tensor:
        -cmoe --cpu-moe -ncmoe: --n-cpu-moe: --op-offload --no-op-offload
        --spec-draft-override-tensor: -otd: --override-tensor-draft: --spec-draft-cpu-moe -cmoed
        --cpu-moe-draft --spec-draft-n-cpu-moe: --spec-draft-ncmoe: -ncmoed: --n-cpu-moe-draft:
        --spec-draft-device: -devd: --device-draft: --moe-cache-mib: -ncffn: --n-cpu-ffn: -mmdev:
        --mmproj-device: --moe-cache-cpu-share:""",
    "llamatab fits the layers and the context that you leave unset.": """
        -fit? --fit? -fitt: --fit-target: -fitc: --fit-ctx:""",
    "A page cannot read a path. Paste the file's text instead.": """
        --grammar-file: -jf: --json-schema-file: --chat-template-file: -f: --file: -sysf:
        --system-prompt-file: -bf: --binary-file:""",
    "Attach the file to a message instead.": "--image: --audio: --video:",
    "Add all the files of a model to the store together.": "--shard: --ple:",
    "wllama has no way to pass it to the engine.": """
        --control-vector: --control-vector-scaled: --control-vector-layer-range:: --check-tensors
        --spec-draft-type-k: -ctkd: --cache-type-k-draft: --spec-draft-type-v: -ctvd:
        --cache-type-v-draft: --spec-draft-p-split: --draft-p-split: -cpent:
        --checkpoint-every-n-tokens: -cms: --checkpoint-min-step: -ctxcp: --ctx-checkpoints:
        --swa-checkpoints: --spm-infill --mtmd-batch-max-tokens: --video-fps:
        --video-timestamp-interval: --video-ffmpeg-dir: --attention: -gan: --grp-attn-n: -gaw:
        --grp-attn-w: --spec-draft-n-ubatch: --spec-draft-sampling: --spec-synth-len:
        --spec-synth-rates:""",
    "The one kind of speculation here is a draft model.": """
        --spec-type: --spec-default --spec-ngram-mod-n-min: --spec-ngram-mod-n-max:
        --spec-ngram-mod-n-match: --spec-ngram-simple-size-n: --spec-ngram-simple-size-m:
        --spec-ngram-simple-min-hits: --spec-ngram-map-k-size-n: --spec-ngram-map-k-size-m:
        --spec-ngram-map-k-min-hits: --spec-ngram-map-k4v-size-n: --spec-ngram-map-k4v-size-m:
        --spec-ngram-map-k4v-min-hits: --spec-ngram-size-n: --spec-ngram-size-m:
        --spec-ngram-min-hits: -lcs: --lookup-cache-static: -lcd: --lookup-cache-dynamic: --mtp
        --dflash --eagle3""",
    "It names a ready-made set-up. Give the model with -hf instead.": """
        -dr: --docker-repo: --embd-gemma-default --fim-qwen-1.5b-default --fim-qwen-3b-default
        --fim-qwen-7b-default --fim-qwen-7b-spec --fim-qwen-14b-spec --fim-qwen-30b-default
        --gpt-oss-20b-default --gpt-oss-120b-default --vision-gemma-4b-default
        --vision-gemma-12b-default""",
    "Replies are text, never speech.": """
        -hfv: -hfrv: --hf-repo-v: -hffv: --hf-file-v: -mv: --model-vocoder:
        --tts-use-guide-tokens --tts-lang: --tts-voice:""",
    "Set the template's own variable for it in chat_template_kwargs.": """
        --reasoning-preserve --no-reasoning-preserve""",
    "An access token is not kept in settings.": "-hft: --hf-token:",
    "Sampling runs on the CPU, where processors can see it.": """
        -bs --backend-sampling --spec-draft-backend-sampling --no-spec-draft-backend-sampling""",
    "A last assistant message is always continued.": "--prefill-assistant --no-prefill-assistant",
    "A projector that is stored with the model is always loaded.": """
        --mmproj-auto --no-mmproj --no-mmproj-auto""",
    "Pass normalize to create_embedding.": "--embd-normalize:",
    "Load the adapter at scale 0, and pass lora_scales with a request.": """
        --lora-init-without-apply""",
}
"""A question mark stands for an optional on, off or auto."""
