# The built-in categories. The build turns this file into the `Category` and `CategoryPair` enums.
#
# - A category's first subcategory is its default, and has the category's own name.
# - Any other is named CATEGORY_Suffix.
# - An `id` is stored in saved profiles and compiled into annotated programs: never change or reuse one.
# - Rust variants are the labels' letters and digits, so labels must differ in those.
#
# IDLE to REMOTE_PROTOCOL are Firefox's set, so that its profiles keep their colours.

- name: IDLE
  label: Idle
  color: transparent
  subcategories:
    - { id: 0, name: IDLE, label: Other }

- name: OTHER
  label: Other
  color: grey
  subcategories:
    - { id: 1, name: OTHER, label: Other }
    - { id: 2, name: OTHER_PreferenceRead, label: Preference Read }
    - { id: 3, name: OTHER_Profiling, label: Profiling }

- name: TEST
  label: Test
  color: darkgray
  subcategories:
    - { id: 4, name: TEST, label: Test }

- name: LAYOUT
  label: Layout
  color: purple
  subcategories:
    - { id: 5, name: LAYOUT, label: Other }
    - { id: 6, name: LAYOUT_FrameConstruction, label: Frame construction }
    - { id: 7, name: LAYOUT_Reflow, label: Reflow }
    - { id: 8, name: LAYOUT_CSSParsing, label: CSS parsing }
    - { id: 9, name: LAYOUT_SelectorQuery, label: Selector query }
    - { id: 10, name: LAYOUT_StyleComputation, label: Style computation }
    - { id: 11, name: LAYOUT_Destroy, label: Layout cleanup }
    - { id: 12, name: LAYOUT_Printing, label: Printing }

- name: JS
  label: JavaScript
  color: yellow
  subcategories:
    - { id: 13, name: JS, label: Other }
    - { id: 14, name: JS_Parsing, label: Parsing }
    - { id: 15, name: JS_BaselineCompilation, label: JIT Compile (baseline) }
    - { id: 16, name: JS_IonCompilation, label: JIT Compile (ion) }
    - { id: 17, name: JS_Interpreter, label: Interpreter }
    - { id: 18, name: JS_BaselineInterpret, label: JIT (baseline-interpreter) }
    - { id: 19, name: JS_Baseline, label: JIT (baseline) }
    - { id: 20, name: JS_IonMonkey, label: JIT (ion) }
    - { id: 21, name: JS_Builtin, label: Builtin API }
    - { id: 22, name: JS_Wasm, label: Wasm }

- name: GCCC
  label: GC / CC
  color: orange
  subcategories:
    - { id: 23, name: GCCC, label: Other }
    - { id: 24, name: GCCC_MinorGC, label: Minor GC }
    - { id: 25, name: GCCC_MajorGC, label: Major GC (Other) }
    - { id: 26, name: GCCC_MajorGC_Mark, label: Major GC (Mark) }
    - { id: 27, name: GCCC_MajorGC_Sweep, label: Major GC (Sweep) }
    - { id: 28, name: GCCC_MajorGC_Compact, label: Major GC (Compact) }
    - { id: 29, name: GCCC_UnmarkGray, label: Unmark Gray }
    - { id: 30, name: GCCC_Barrier, label: Barrier }
    - { id: 31, name: GCCC_FreeSnowWhite, label: CC (Free Snow White) }
    - { id: 32, name: GCCC_BuildGraph, label: CC (Build Graph) }
    - { id: 33, name: GCCC_ScanRoots, label: CC (Scan Roots) }
    - { id: 34, name: GCCC_CollectWhite, label: CC (Collect White) }
    - { id: 35, name: GCCC_Finalize, label: CC (Finalize) }

- name: NETWORK
  label: Network
  color: lightblue
  subcategories:
    - { id: 36, name: NETWORK, label: Other }

- name: GRAPHICS
  label: Graphics
  color: green
  subcategories:
    - { id: 37, name: GRAPHICS, label: Other }
    - { id: 38, name: GRAPHICS_DisplayListBuilding, label: DisplayList building }
    - { id: 39, name: GRAPHICS_DisplayListMerging, label: DisplayList merging }
    - { id: 40, name: GRAPHICS_LayerBuilding, label: Layer building }
    - { id: 41, name: GRAPHICS_TileAllocation, label: Tile allocation }
    - { id: 42, name: GRAPHICS_WRDisplayList, label: WebRender display list }
    - { id: 43, name: GRAPHICS_Rasterization, label: Rasterization }
    - { id: 44, name: GRAPHICS_FlushingAsyncPaints, label: Flushing async paints }
    - { id: 45, name: GRAPHICS_ImageDecoding, label: Image decoding }

- name: DOM
  label: DOM
  color: blue
  subcategories:
    - { id: 46, name: DOM, label: Other }

- name: JAVA_ANDROID
  label: Android
  color: yellow
  subcategories:
    - { id: 47, name: JAVA_ANDROID, label: Other }

- name: JAVA_ANDROIDX
  label: AndroidX
  color: orange
  subcategories:
    - { id: 48, name: JAVA_ANDROIDX, label: Other }

- name: JAVA_LANGUAGE
  label: Java
  color: blue
  subcategories:
    - { id: 49, name: JAVA_LANGUAGE, label: Other }

- name: JAVA_MOZILLA
  label: Mozilla
  color: green
  subcategories:
    - { id: 50, name: JAVA_MOZILLA, label: Other }

- name: JAVA_KOTLIN
  label: Kotlin
  color: purple
  subcategories:
    - { id: 51, name: JAVA_KOTLIN, label: Other }

- name: JAVA_BLOCKED
  label: Blocked
  color: lightblue
  subcategories:
    - { id: 52, name: JAVA_BLOCKED, label: Other }

- name: IPC
  label: IPC
  color: lightgreen
  subcategories:
    - { id: 53, name: IPC, label: Other }

- name: MEDIA
  label: Media
  color: orange
  subcategories:
    - { id: 54, name: MEDIA, label: Other }
    - { id: 55, name: MEDIA_CUBEB, label: Cubeb }
    - { id: 56, name: MEDIA_PLAYBACK, label: Playback }
    - { id: 57, name: MEDIA_RT, label: Real-time rendering }

- name: A11Y
  label: Accessibility
  color: brown
  subcategories:
    - { id: 58, name: A11Y, label: Other }

- name: PROFILER
  label: Profiler
  color: lightred
  subcategories:
    - { id: 59, name: PROFILER, label: Other }

- name: TIMER
  label: Timer
  color: grey
  subcategories:
    - { id: 60, name: TIMER, label: Other }

- name: REMOTE_PROTOCOL
  label: Remote-Protocol
  color: grey
  subcategories:
    - { id: 61, name: REMOTE_PROTOCOL, label: Other }

- name: APPLICATION
  label: Application
  color: teal
  subcategories:
    - { id: 62, name: APPLICATION, label: Other }

- name: LIBRARY
  label: Library
  color: slate
  subcategories:
    - { id: 63, name: LIBRARY, label: Other }

- name: KERNEL
  label: Kernel
  color: lightred
  subcategories:
    - { id: 64, name: KERNEL, label: Other }

- name: MEMORY
  label: Memory
  color: magenta
  subcategories:
    - { id: 65, name: MEMORY, label: Other }
    - { id: 66, name: MEMORY_Allocation, label: Allocation }
    - { id: 67, name: MEMORY_Copying, label: Copying }

- name: LOCKS
  label: Locks
  color: red
  subcategories:
    - { id: 68, name: LOCKS, label: Other }

- name: FILE_IO
  label: File I/O
  color: brown
  subcategories:
    - { id: 69, name: FILE_IO, label: Other }

- name: PYTHON
  label: Python
  color: yellow
  subcategories:
    - { id: 70, name: PYTHON, label: Other }

- name: WAITING
  label: Waiting
  color: darkgray
  subcategories:
    - { id: 71, name: WAITING, label: Other }
    - { id: 72, name: WAITING_Sleep, label: Sleep }
    - { id: 73, name: WAITING_Poll, label: Poll }
    - { id: 74, name: WAITING_Condition, label: Condition }

- name: JIT
  label: JIT compilation
  color: purple
  subcategories:
    - { id: 75, name: JIT, label: Other }
