PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
YOLO := build/yolo26n-512x384.onnx
# The editable install is a tree of links, so it is made again when a file is added, replaced or removed.
FOLDERS := $(shell find edgetext runtimes export calib -type d -not -name __pycache__ -not -path '*/build*' -not -name '*.egg-info')

# The tests on Arm, on Python 3.10 and of the C++ example need micromamba, and those on Arm qemu too. Without them, they are skipped.
OTHER_PLATFORMS := $(if $(shell command -v micromamba),build/cpp/made build/jetpack/made $(if $(shell command -v qemu-aarch64-static),build/arm/python))

.PHONY: demo test test-gpu gpu-report sanitize lint peers

demo: .venv/demo
	rm -rf demo
	$(BIN)/edgetext export --backbone mobilenetv2 -o demo/model.onnx
	$(BIN)/edgetext data synth --easy --count 1 --seed 3 -o demo/sample
	$(BIN)/edgetext detect demo/sample --model demo/model.onnx --draw demo/drawn
	$(BIN)/edgetext bench --model demo/model.onnx

# Each worker has one core, on which more of torch's threads would only wait for each other.
test: lint $(OTHER_PLATFORMS)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test-gpu: .venv/dev
	$(BIN)/pytest --require-gpu

# Without the YOLO file, the report goes on and says so. ARGS go to the script, as in ARGS="latency --seconds 600".
gpu-report: .venv/dev
	-$(MAKE) $(YOLO)
	$(BIN)/python benchmarks/gpu_report.py build/gpu-report.md $(ARGS) --yolo $(YOLO)

# Ultralytics only exports its network here, so it gets a folder of its own, and uses the torch and OpenCV of .venv.
$(YOLO): | .venv/dev
	$(BIN)/pip install --quiet --upgrade --target build/ultralytics --no-deps ultralytics psutil
	cd build && YOLO_CONFIG_DIR=ultralytics PYTHONPATH=ultralytics:../benchmarks $(abspath $(BIN))/python -c \
		"import contenders, pathlib; contenders.export_yolo(pathlib.Path(), 512, 384)"

# cuda-bindings asks the driver for functions that it may lack, which would count as API errors.
sanitize: .venv/dev
	for tool in memcheck racecheck synccheck initcheck; do \
		compute-sanitizer --tool $$tool --report-api-errors no --error-exitcode 1 $(BIN)/pytest --require-gpu -m gpu tests/runtimes/gpu/test_kernels.py || exit 1; \
	done

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd .venv && bin/mypy --config-file ../pyproject.toml
	cd .venv && bin/lint-imports ../pyproject.toml --no-cache

# RapidOCR and Ultralytics bring their own OpenCV, so they get a venv of their own.
peers:
	test -x build/peers/bin/python || $(PYTHON) -m venv build/peers
	build/peers/bin/pip install --quiet ".[openvino]" faster-paddle rapidocr ultralytics
	build/peers/bin/pip install --quiet --force-reinstall --no-deps opencv-python-headless
	cd build && peers/bin/python ../benchmarks/peers.py ../docs $(if $(THESIS),--thesis "$(abspath $(THESIS))")
	cd build && peers/bin/python ../benchmarks/reading.py --out ../docs/peers-reading.md $(if $(READER),--reader "$(abspath $(READER))")

.venv/demo: pyproject.toml $(FOLDERS) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable . --config-settings editable_mode=strict
	touch $@

.venv/dev: pyproject.toml $(FOLDERS) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]' --config-settings editable_mode=strict
	touch $@ .venv/demo

build/arm/python: .ci/arm | $(BIN)/pip
	rm -rf build/arm
	PIP=$(BIN)/pip .ci/arm build/arm

build/cpp/made:
	rm -rf build/cpp
	micromamba create --quiet --yes --prefix "$(abspath build/cpp)" --override-channels -c conda-forge 'onnxruntime-cpp=*=*cpu'
	touch $@

# The Python of JetPack 6, which is the oldest that the runtime supports.
build/jetpack/made:
	rm -rf build/jetpack
	micromamba create --quiet --yes --prefix "$(abspath build/jetpack)" --override-channels -c conda-forge python=3.10
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv
