# Tests of onefold-conform, as a command. They need no more than the tool does: CMake.
cmake_minimum_required(VERSION 3.22)

file(REMOVE_RECURSE "${WORK}")
file(MAKE_DIRECTORY "${WORK}")

function(expect_equal got want)
  if(NOT got STREQUAL want)
    message(FATAL_ERROR "expected '${want}', got '${got}'\n${out}\n${err}")
  endif()
endfunction()

function(expect_text whole part)
  string(FIND "${whole}" "${part}" place)
  if(place EQUAL -1)
    message(FATAL_ERROR "expected '${part}' in:\n${whole}")
  endif()
endfunction()

function(expect_json want)
  string(JSON got GET "${json}" ${ARGN})
  expect_equal("${got}" "${want}")
endfunction()

# Sets out and err.
macro(conform want)
  execute_process(COMMAND "${CONFORM}" ${ARGN} WORKING_DIRECTORY "${WORK}"
    RESULT_VARIABLE status OUTPUT_VARIABLE out ERROR_VARIABLE err)
  expect_equal("${status}" ${want})
endmacro()

# Sets json too.
macro(report)
  conform(${ARGN} --json report.json)
  file(READ "${WORK}/report.json" json)
endmacro()

function(expect_pass)
  report(0 "${PLUGIN}" ${ARGN})
  expect_json(ON passed)
  expect_json(0 total wrong)
  expect_text("${out}" "sample passed")
  expect_text("${err}" "] softmax:last")
endfunction()

# Every case in one dtype, and every dtype in the cases that depend on it most.
function(test_sample_passes)
  expect_pass(--dtype float32)
  expect_pass(--case contiguous,special,refused)
endfunction()

function(test_sample_passes_all)
  expect_pass()
endfunction()

# It reads the headers, so it also covers the operators that the registry does not list.
function(test_every_operator)
  file(GLOB headers "${HEADERS}/*.h")
  foreach(header IN LISTS headers)
    file(READ "${header}" source)
    string(REGEX MATCHALL "\n(/[*]|[A-Za-z])[^\n(]* [a-z0-9_]+\\(" declarations "${source}")
    list(TRANSFORM declarations REPLACE "^.* ([a-z0-9_]+)\\($" "\\1")
    list(APPEND names ${declarations})
  endforeach()
  expect_text("${names}" "rotary_tables")
  expect_text("${names}" ";index;")
  list(REMOVE_ITEM names broadcast_shapes result_type) # they touch no data

  # A name is in the report only if a check of it ran.
  report(0 cpu --dtype float32,int32 --case contiguous)
  foreach(name IN LISTS names)
    string(JSON wrong ERROR_VARIABLE is_missing GET "${json}" operators ${name} wrong)
    if(is_missing)
      message(FATAL_ERROR "${name} has no sample that the CPU accepts in float32 or int32. State one at the end of the "
        "file in src/ops/ that has its body, as src/ops/support/sampling.h shows.")
    endif()
  endforeach()

  conform(0 --list)
  string(REGEX MATCHALL "operator [^\n]+:[^\n]+" variants "${out}")
  list(TRANSFORM variants REPLACE "^operator " "")
  foreach(variant IN LISTS variants)
    conform(0 cpu --operator ${variant} --dtype float32 --case contiguous)
  endforeach()
endfunction()

function(test_verdicts)
  report(0 "${PLUGIN}" --operator exp,softmax:last,atan2 --dtype float32 --case contiguous)
  expect_json(1 operators exp native)
  expect_json(1 operators softmax decomposed)
  expect_json(1 operators atan2 host)
  string(REGEX REPLACE " +" " " table "${out}")
  expect_text("${table}" "operator native decomposed host wrong\nsoftmax 0 1 0 0\nexp 1 0 0 0\natan2 0 0 1 0\ntotal 1 1 1 0")
endfunction()

function(test_opencl)
  report(0 opencl --operator less,sum:last,take --dtype float32 --case transposed,0d,empty,refused,gradient)
  expect_json(3 operators less native)
  expect_json(0 total host)
endfunction()

function(expect_refusal words)
  conform(2 ${ARGN})
  expect_text("${err}" "${words}")
  expect_equal("${out}" "")
endfunction()

function(test_arguments)
  expect_refusal("a device or a plug-in is needed")
  expect_refusal("got 'abacus'" abacus)
  expect_refusal("absent.so" absent.so)
  expect_refusal("got 'cpu' and 'opencl'" cpu opencl)
  expect_refusal("no option '--fast'" cpu --fast)
  expect_refusal("--dtype needs a value" cpu --dtype)
  expect_refusal("no operator 'epx'" cpu --operator log,epx)
  expect_refusal("no operator ''" cpu --operator log,)
  expect_refusal("no dtype 'float8'" cpu --dtype float8)
  expect_refusal("no case '7d'" cpu --case 7d)
  expect_refusal("cannot write 'absent/report.json'" cpu --json absent/report.json)
  file(WRITE "${WORK}/earlier.json" "{}")
  expect_refusal("nothing was checked" cpu --operator bitwise_and --dtype float32 --json earlier.json)
  file(READ "${WORK}/earlier.json" json)
  expect_equal("${json}" "{}")
  conform(0 --help)
  expect_text("${out}" "usage: onefold-conform")
endfunction()

# The first failure has this case and kind, and its line repeats it from another folder, whatever the plug-in's path.
function(expect_caught case kind)
  set(plugin "it's a \"$HOME\" `plug-in` *.so")
  file(COPY_FILE "${PLUGIN}" "${WORK}/${plugin}")
  report(1 "${plugin}" --operator exp --dtype float32)
  expect_json(OFF passed)
  expect_json(${case} failures 0 case)
  expect_json(${kind} failures 0 kind)
  string(JSON count LENGTH "${json}" failures)
  expect_json(${count} operators exp wrong)

  string(JSON detail GET "${json}" failures 0 detail)
  string(JSON repeat GET "${json}" failures 0 repeat)
  expect_text("${out}" "\n  ${repeat}\n")
  execute_process(COMMAND sh -c "${repeat}" WORKING_DIRECTORY / RESULT_VARIABLE status OUTPUT_VARIABLE out ERROR_VARIABLE err)
  expect_equal("${status}" 1)
  expect_text("${out}" "WRONG exp float32 ${case} (${kind}): ${detail}\n")
  expect_text("${out}" "1 of 1 checks")
  set(detail "${detail}" PARENT_SCOPE)
endfunction()

function(test_wrong_value)
  expect_caught(contiguous value)
  expect_text("${detail}" "1 of 210 elements differ: at [2, 4, 13]")
  conform(1 "${PLUGIN}" --operator exp --dtype float32 --case 0d)
  expect_text("${out}" "(value)")
  conform(0 "${PLUGIN}" --operator log --dtype float32)
endfunction()

function(test_overrun)
  expect_caught(contiguous overrun)
  expect_text("${detail}" "offset 210")
endfunction()

function(test_zero_dim)
  expect_caught(0d zero_dim)
endfunction()

function(test_idle)
  expect_caught(contiguous unwritten)
  # Zeros and false are what untouched memory is likeliest to hold.
  report(1 "${PLUGIN}" --operator zeros,isnan,less,sum:all --dtype float32 --case contiguous,allocated)
  expect_json(8 total wrong)
  conform(1 "${PLUGIN}" --operator exp --dtype float32 --case gradient)
endfunction()

function(test_changed_operand)
  expect_caught(contiguous operand_changed)
endfunction()

function(test_error)
  expect_caught(contiguous error)
  expect_text("${detail}" "the \"exp\" unit\\core\tfailed")
endfunction()

function(test_lax_composite)
  report(1 "${PLUGIN}" --operator relu --dtype float32 --case contiguous,transposed,special)
  expect_json(2 operators relu native)
  expect_json(special failures 0 case)
  expect_text("${out}" "it gave 0, and the CPU nan")
endfunction()

function(test_never_equal)
  report(1 "${PLUGIN}" --operator remainder --dtype uint8 --case refused)
  expect_json(missed_error failures 0 kind)
endfunction()

function(test_crash)
  execute_process(COMMAND "${CONFORM}" "${PLUGIN}" --operator abs,exp --dtype float32
    WORKING_DIRECTORY "${WORK}" RESULT_VARIABLE status ERROR_VARIABLE err)
  expect_text("${status}" "abort")
  expect_text("${err}" "crashed in")
  expect_text("${err}" "--operator exp --dtype float32 --case contiguous")
endfunction()

cmake_language(CALL test_${TEST})
