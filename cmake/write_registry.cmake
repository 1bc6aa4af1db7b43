# Writes the list of <onefold/registry.h>, from the declarations in include/onefold/ops/.
#
#     cmake -DHEADERS=FOLDER -DOUTPUT=FILE -P write_registry.cmake
#
# It only finds the names, the comments and the text of each type and default. The C++ compiler then gives those their
# meaning, through src/registry/boxing.h. It is CMake so that a C++ build needs no Python.
# docs/adding-an-operator.md describes the form of a declaration. Anything else stops the build.
cmake_minimum_required(VERSION 3.22)

function(refuse rule found)
  message(FATAL_ERROR "${header}: ${rule}, got: ${found}")
endfunction()

# Moves the start of the variable `text` that `pattern` matches to `taken`, and its groups to CMAKE_MATCH_<n>.
macro(take text pattern)
  string(REGEX MATCH "^${pattern}" taken "${${text}}")
  string(LENGTH "${taken}" taken_length)
  string(SUBSTRING "${${text}}" ${taken_length} -1 ${text})
endmacro()

# Moves a leading /*tag, tag*/ of the variable `text` to the list `tags`.
macro(take_tags text known)
  take(${text} "/[*]([a-z, ]+)[*]/ ")
  string(REPLACE ", " ";" tags "${CMAKE_MATCH_1}")
  foreach(tag IN LISTS tags)
    if(NOT tag MATCHES "^(${known})$")
      refuse("a tag here must be one of ${known}" "${tag}")
    endif()
  endforeach()
endmacro()

# Sets `rows` to the C++ for each parameter, `types` to their declared types, and `has_out`.
function(read_parameters remaining)
  set(rows "")
  set(types "")
  set(has_out false)
  set(is_keyword_only false)
  while(NOT remaining STREQUAL "")
    take_tags(remaining "keywords|optional|like|written|maybe written|count|sizes")
    take(remaining "([^=,]+) ([a-z_][a-z0-9_]*)( = ([{][^}]*[}]|\"[^\"]*\"|[^,]+))?(, |$)")
    if(taken STREQUAL "" OR has_out)
      refuse("a parameter must be `Type name` or `Type name = default`, with `Out out` last" "${taken}${remaining}")
    endif()
    set(declared "${CMAKE_MATCH_1}")
    set(parameter "${CMAKE_MATCH_2}")
    set(default "${CMAKE_MATCH_4}")
    list(APPEND types "${declared}")
    if(declared STREQUAL "Out")
      set(has_out true)
      continue()
    endif()

    set(boxing "registry::BoxingOf<${declared}>")
    set(type "${boxing}::type")
    set(use read)
    set(is_optional "registry::is_optional<${declared}>")
    if(default MATCHES "^([{][}]|all_axes)$" OR "optional" IN_LIST tags)
      set(is_optional true)
    endif()
    foreach(tag IN LISTS tags)
      if(tag STREQUAL "keywords")
        set(is_keyword_only true)
      elseif(tag MATCHES "count|sizes")
        set(type "registry::Type::${tag}")
      elseif(NOT tag STREQUAL "optional")
        string(REPLACE " " "_" use "${tag}")
      endif()
    endforeach()
    set(make_default nullptr)
    if(NOT default STREQUAL "")
      set(make_default "[] { return ${boxing}::box(${default}); }")
    endif()
    string(APPEND rows
      "    {\"${parameter}\", ${type}, registry::Use::${use}, ${is_optional}, ${is_keyword_only}, ${make_default}},\n")
  endwhile()
  list(JOIN types ", " types)
  foreach(result rows types has_out)
    set(${result} "${${result}}" PARENT_SCOPE)
  endforeach()
endfunction()

# Adds one declaration, with its spaces and line ends made single spaces, to `definitions` and `entries`.
function(add_operator declaration contract)
  take_tags(declaration "creates|unlisted")
  if("unlisted" IN_LIST tags)
    return()
  endif()
  set(creates false)
  if("creates" IN_LIST tags)
    set(creates true)
  endif()
  if(NOT declaration MATCHES "^([^(/]+) (/[*]([A-Za-z]+)[*]/ )?([a-z][a-z0-9_]*)[(](.+)[)];$")
    refuse("a declaration must be `Result name(parameters);`" "${declaration}")
  endif()
  set(result "${CMAKE_MATCH_1}")
  set(result_name "${CMAKE_MATCH_3}")
  set(name "${CMAKE_MATCH_4}")
  read_parameters("${CMAKE_MATCH_5}")
  if(contract STREQUAL "")
    refuse("an operator must have its contract in a /// comment above it" "${name}")
  endif()
  if(NOT result MATCHES "^(void|Tensors?|std::array<.*)$")
    set(result_name "${result}")
  endif()
  string(STRIP "${contract}\n${section_note}" contract)
  string(STRIP "${contract}\n\n${file_note}" contract)
  string(REPLACE "::" "." full_name "${namespace}::${name}")
  string(REGEX REPLACE "^onefold[.]" "" full_name "${full_name}")

  string(APPEND definitions "namespace ${namespace} {
constexpr registry::Parameter ${name}_parameters[]{
${rows}};
constexpr registry::OperatorInfo ${name}_info{
    \"${full_name}\", R\"text(${family})text\", R\"text(${contract})text\",
    ${name}_parameters, registry::result_type<${result}>, \"${result_name}\", ${has_out}, ${creates},
    registry::boxed<${result}(${types}), ${name}>};
}\n\n")
  set(definitions "${definitions}" PARENT_SCOPE)
  set(entries "${entries}      ${namespace}::${name}_info,\n" PARENT_SCOPE)
endfunction()

# The text of a comment, without its slashes.
function(uncomment result comment)
  string(REGEX REPLACE "\n///? ?" "\n" comment "\n${comment}")
  string(SUBSTRING "${comment}" 1 -1 comment)
  set(${result} "${comment}" PARENT_SCOPE)
endfunction()

function(add_family header)
  file(READ "${header}" text)
  take(text "// ([^\n]+)\n#pragma once\n")
  if(taken STREQUAL "")
    refuse("the first line must be a comment with the family's title" "none")
  endif()
  set(family "${CMAKE_MATCH_1}")
  foreach(variable namespace contract section_note file_note)
    set(${variable} "")
  endforeach()

  while(NOT text STREQUAL "")
    if(text MATCHES "^///")
      take(text "(///[^\n]*\n)+")
      uncomment(contract "${taken}")
      continue()
    elseif(text MATCHES "^//" AND namespace STREQUAL "")
      take(text "(//( [^\n]*)?\n)+")
      uncomment(file_note "${taken}")
    elseif(text MATCHES "^//")
      take(text "(//( [^\n]*)?\n)+")
      uncomment(section_note "${taken}")
    elseif(text MATCHES "^namespace ")
      take(text "namespace (onefold(::)?)?([a-z_]*) [{]\n")
      string(REGEX REPLACE "::$" "" namespace "onefold::${CMAKE_MATCH_3}")
      set(section_note "")
    elseif(text MATCHES "^[}]  // namespace")
      take(text "[^\n]*\n")
      set(namespace onefold)
      set(section_note "")
    elseif(text MATCHES "^(template [^\n]*\n)?[^\n]*[{]\n")  # a struct, or a function's body
      string(FIND "${text}" "\n}" end)
      string(SUBSTRING "${text}" ${end} -1 text)
      take(text "\n[^\n]*\n")
    elseif(text MATCHES "^(\n|#|using |inline |struct )")
      take(text "[^\n]*\n")
    else()
      take(text "([^;]*;)\n")
      string(REGEX REPLACE "[ \n]+" " " declaration "${CMAKE_MATCH_1}")
      string(REPLACE "( " "(" declaration "${declaration}")
      if(NOT taken STREQUAL "")
        add_operator("${declaration}" "${contract}")
        continue()  # the next declaration may share this contract
      endif()
    endif()
    if(taken STREQUAL "")
      string(SUBSTRING "${text}" 0 120 start)
      refuse("this is neither a declaration nor a comment" "${start}")
    endif()
    set(contract "")
  endwhile()
  set(definitions "${definitions}" PARENT_SCOPE)
  set(entries "${entries}" PARENT_SCOPE)
endfunction()

set(includes "")
set(definitions "")
set(entries "")
file(GLOB headers "${HEADERS}/*.h")
foreach(header IN LISTS headers)
  cmake_path(GET header FILENAME name)
  string(APPEND includes "#include \"onefold/ops/${name}\"\n")
  add_family("${header}")
endforeach()

file(WRITE "${OUTPUT}" "// Made by cmake/write_registry.cmake.
${includes}#include \"registry/boxing.h\"

${definitions}std::span<const onefold::registry::OperatorInfo> onefold::registry::operators() {
  static constexpr OperatorInfo all[]{
${entries}  };
  return all;
}
")
